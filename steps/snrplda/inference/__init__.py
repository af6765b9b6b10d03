"""The bundle, and verification, identification and batch scoring with it."""
