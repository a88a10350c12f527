# How do models and metrics hold up on distorted images?
study: distortion
models: [itti, gbvs, bms, signature, spectral_residual, sdsr_local, swd, fes, icl, torralba]
metrics: null  # null is sauc snss sskld sjsd semd, or cc sim kl auc_s where the data has no points
blurs: [0, 0.01, 0.02, 0.04, 0.06]  # output blurs to choose the best from, as fractions of the image's width
top: 5
# The rest is for data that was recorded on clean images. Each list goes from mild to strong, and [] leaves one out.
images: 40  # how many to distort, unless --data.limit says; null is all
gaussian_blur: [2, 4, 8]  # standard deviation in pixels
jpeg: [20, 10, 3]  # quality
noise: [15, 30, 60]  # standard deviation in grey levels of 255
low_resolution: [4, 8, 16]  # times smaller
