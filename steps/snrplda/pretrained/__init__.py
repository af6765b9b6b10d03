"""The models that ship with the package, and the download of networks."""
