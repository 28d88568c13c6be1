"""Takes memory out of an app and into one, and deletes an app that has been replaced."""
