"""`python -m camo_space.cli`, which is how torchrun and accelerate start the command."""

from camo_space.cli import main

main()
