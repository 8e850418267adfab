"""What runs cost, why, and what would make them cheaper."""
