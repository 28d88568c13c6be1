"""`python -m boundfor.cli`: how commands start one another."""

from boundfor.cli.main import main

main()
