"""The files that hosted services take: how a row is written for each, and what each would refuse."""
