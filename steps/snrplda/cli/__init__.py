"""The snrplda command."""
