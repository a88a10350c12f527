# Which metrics measure the same thing?
study: metrics
models: [center, itti, gbvs, bms, aim, aws, signature, sdsr_local]
metrics: null  # null is auc_judd auc_borji sauc fn_auc nss ig cc sim emd kl, less those that the data cannot support
orient: true  # turn kl and emd round, so that higher is better on every metric
clusters: 3
