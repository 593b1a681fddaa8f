"""Users' files in: manifests, videos, frame folders and arrays."""
