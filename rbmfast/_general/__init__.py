"""The general Boltzmann machine."""
