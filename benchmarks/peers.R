# One R peer on one table: Rscript peers.R NAME IN.csv OUT.csv. Prints its seconds and peak megabytes.
args <- commandArgs(trailingOnly = TRUE)
incomplete <- read.csv(args[2], na.strings = "", stringsAsFactors = TRUE)

create_mice_workload <- function(method) function() {
  mice::complete(mice::mice(incomplete, m = 1, maxit = 5, method = method, printFlag = FALSE, seed = 1))
}

run_soft_impute <- function() {
  blocks <- lapply(incomplete, function(x) if (is.factor(x)) 1 * outer(as.integer(x), seq_len(nlevels(x)), "==") else x)
  x <- scale(do.call(cbind, blocks))
  source_column <- rep(seq_along(blocks), sapply(blocks, NCOL))
  # Like lowrank, it chooses its penalty on held-out cells, along a warm-started path, and then fits all cells.
  holdout <- sample(which(!is.na(x)), sum(!is.na(x)) %/% 10)
  train <- replace(x, holdout, NA)
  fit <- NULL
  best <- list(error = Inf)
  for (lambda in softImpute::lambda0(train) * 0.5^(1:6)) {
    fit <- softImpute::softImpute(train, rank.max = ncol(x) - 1, lambda = lambda, type = "svd", warm.start = fit)
    error <- mean((softImpute::complete(train, fit)[holdout] - x[holdout])^2)
    if (error >= best$error) break
    best <- list(error = error, lambda = lambda, fit = fit)
  }
  fit <- softImpute::softImpute(x, rank.max = ncol(x) - 1, lambda = best$lambda, type = "svd", warm.start = best$fit)
  z <- t(t(softImpute::complete(x, fit)) * attr(x, "scaled:scale") + attr(x, "scaled:center"))
  as.data.frame(lapply(seq_along(incomplete), function(j) {
    if (is.factor(incomplete[[j]])) levels(incomplete[[j]])[max.col(z[, source_column == j])] else z[, source_column == j]
  }), col.names = names(incomplete))
}

run_workload <- switch(args[1],
  "mice pmm" = create_mice_workload("pmm"),
  "mice cart" = create_mice_workload("cart"),
  "mice pool" = function() {
    imputed <- mice::mice(incomplete, m = 20, maxit = 5, method = "pmm", printFlag = FALSE, seed = 1)
    list(summary(mice::pool(with(imputed, lm(Ozone ~ Solar.R + Wind + Temp)))))
  },
  "missForest" = function() missForest::missForest(incomplete)$ximp,
  "norm" = function() list(norm::em.norm(norm::prelim.norm(as.matrix(incomplete)), showits = FALSE, criterion = 1e-4)),
  "naniar" = function() list(naniar::mcar_test(incomplete)),
  "softImpute" = run_soft_impute
)

read_status_megabytes <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}
invisible(loadNamespace(sub(" .*", "", args[1])))
if (args[1] == "mice pool") invisible(run_workload())  # short enough for loading to matter
set.seed(1)
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
baseline <- read_status_megabytes("VmRSS")
timing <- system.time(result <- run_workload())
# CPU time is the smaller one if a single-threaded peer had to share its core.
seconds <- min(timing[["elapsed"]], timing[["user.self"]] + timing[["sys.self"]])
peak <- read_status_megabytes("VmHWM") - baseline
if (is.data.frame(result)) write.csv(result, args[3], row.names = FALSE)
cat("\n", seconds, peak, "\n")
