"""What everything else stands on: dtypes, devices, layouts, and how names are found."""
