"""Predicts what an installer picks, and solves for the builds that would fit."""
