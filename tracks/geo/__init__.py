"""Places on the Earth: distances, cells, sites, zones and streets."""
