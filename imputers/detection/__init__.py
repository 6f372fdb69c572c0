"""Detectors: one module per `DetectionKind`, which `imputers.data.detection` finds by name and runs."""
