"""Networks, training, evaluation, bundles and incremental predictors. No Kafka."""
