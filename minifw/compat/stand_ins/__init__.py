"""The files of the distribution `torch` that `minifw as-torch` installs."""
