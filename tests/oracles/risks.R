# Writes risks.csv and risks_score.csv: simulated outcomes and risks, and what riskRegression's Score makes of them.
# Run in this folder: Rscript risks.R, and then python risks_dcurves.py
suppressMessages({
  library(prodlim)
  library(riskRegression)
  library(survival)
})
set.seed(1)
n <- 400
hazard <- exp(rnorm(n, -2, 1))
ends <- cbind(runif(n, 0, 14), rexp(n, hazard), rexp(n, 0.06))
# Durations and risks are rounded, so that both have ties. No duration falls on a horizon.
d <- data.frame(event = apply(ends, 1, which.min) - 1, duration = round(apply(ends, 1, min), 1) + 0.05)
horizons <- c(2, 5)
model <- function(noise) round(0.9 * (1 - exp(-outer(hazard * exp(rnorm(n, 0, noise)), horizons))), 2)
risks <- list(good = model(0.3), poor = model(1))

scores <- lapply(c("competing", "single"), function(kind) {
  data <- if (kind == "single") transform(d, event = as.integer(event == 1)) else d
  score <- Score(risks, Hist(duration, event) ~ 1, data, times = horizons, cause = 1, cens.model = "km", null.model = FALSE)
  tables <- list(
    brier = score$Brier$score, auc = score$AUC$score,
    brier_difference = score$Brier$contrasts, auc_difference = score$AUC$contrasts
  )
  do.call(rbind, Map(function(table, measure, column) {
    numbers <- data.frame(value = table[[column]], lower = table$lower, upper = table$upper)
    data.frame(kind, model = table$model, horizon = table$times, measure, round(numbers, 8))
  }, tables, names(tables), c("Brier", "AUC", "delta.Brier", "delta.AUC")))
})
columns <- setNames(data.frame(risks), paste(rep(names(risks), each = 2), horizons))
write.csv(cbind(d, columns), "risks.csv", row.names = FALSE)
write.csv(do.call(rbind, scores), "risks_score.csv", row.names = FALSE)
