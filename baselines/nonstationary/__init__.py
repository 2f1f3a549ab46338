"""Selfish index policies for means that change."""
