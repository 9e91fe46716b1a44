"""The model proxy: policy and metering."""
