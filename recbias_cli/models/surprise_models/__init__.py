"""The rating predictors that Surprise fits. recbias scores whole blocks from their fitted state."""
