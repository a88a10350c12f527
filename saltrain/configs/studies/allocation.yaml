# Do the sources spend their points on the same kinds of object?
study: allocation
sources: null  # to compare with --data.source; null is every source
metrics: [sauc, sim, kl]
