"""The one door: what users pass is checked here and made canonical."""
