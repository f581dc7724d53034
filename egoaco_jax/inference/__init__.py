"""Using a trained model: prediction, explanation, export and import."""
