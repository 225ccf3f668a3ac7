from polykern.cli import main

raise SystemExit(main())
