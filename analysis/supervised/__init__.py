"""What the analyses that train a probe share: their settings, the choice of probe, and training on a layer."""
