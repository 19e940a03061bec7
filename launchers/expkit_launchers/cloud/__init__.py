"""Jobs on rented Google Cloud machines. Google's clients are imported only on use."""
