"""TRoVe: finding static features that cause a temporal model's errors. Array mathematics, no model."""
