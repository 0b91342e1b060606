"""A folder for `sys.path`, which a spawned process inherits although it has no aliases yet."""
