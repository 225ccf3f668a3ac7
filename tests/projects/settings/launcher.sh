#!/bin/sh
# A compiler launcher that logs when each object starts and ends.
log=$1
shift
for word; do
  [ "$previous" = -o ] && object=$word
  previous=$word
done
echo "start $object" >> "$log"
"$@"
status=$?
echo "end $object" >> "$log"
exit $status
