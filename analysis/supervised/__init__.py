"""What the analyses that train a probe share: their settings, the choice of probe, training on a layer, and scoring."""
