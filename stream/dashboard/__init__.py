"""The live map: a web page fed only by the output topics."""
