"""What `inspect`, `audit` and `doctor` conclude from the readers' findings."""
