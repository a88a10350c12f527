# Which models rank first, and does that depend on the dataset or the source?
study: ranking
models: [center, itti, gbvs, bms, aim, aws, signature, sdsr_local, swd, covsal, judd, edn]
metrics: [sauc, kl, sim]  # a model's rank is the mean of its ranks on these
further_metrics: [snss, sskld, sjsd, semd]  # scored and compared, but no part of the rank
sources: null  # to compare with --data.source; null is every source
datasets: null  # further ones, as [toronto, "osie:mouse_amt"]; null is toronto where it is installed
contextual: true
