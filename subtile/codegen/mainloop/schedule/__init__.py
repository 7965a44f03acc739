"""The software pipeline. It orders instructions, and knows nothing of what they compute."""
