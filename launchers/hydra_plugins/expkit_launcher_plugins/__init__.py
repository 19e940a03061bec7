"""expkit's Hydra plugins. Hydra imports them in every application, so they import little."""
