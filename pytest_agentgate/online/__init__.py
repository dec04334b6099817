"""Stored and live traces: grade them, watch them, and turn their failures into cases."""
