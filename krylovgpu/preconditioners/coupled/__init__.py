"""Preconditioners for systems of several fields, composed of others."""
