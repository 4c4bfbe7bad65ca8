"""The methods. A mistake in one costs time, but cannot give a wrong answer a good bound."""
