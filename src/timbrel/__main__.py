"""`python -m timbrel`, which is also how torchrun starts it."""

from timbrel.cli.main import main

main()
