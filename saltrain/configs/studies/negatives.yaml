# Where do sauc and fn_auc take their negatives, and how many neighbours should give them?
study: negatives
models: [gbvs, center, itti, bms, aws, signature]  # the first is the one in the pictures
ks: [1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50]  # numbers of neighbours to judge
fn_k: 5  # the number for the scores and the pictures
fn_search: exhaustive
examples: 4
