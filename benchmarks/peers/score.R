# riskRegression's Score, with standard errors. Usage: Rscript score.R RISKS.csv SCORES.csv
# The risks have `event`, `duration`, and a column such as "cox@5" for each model and horizon. Prints CPU seconds.
suppressMessages({
  library(prodlim)
  library(riskRegression)
  library(survival)
})
data <- read.csv(commandArgs(TRUE)[1], check.names = FALSE)
parts <- do.call(rbind, strsplit(grep("@", names(data), value = TRUE), "@"))
horizons <- unique(parts[, 2])
risks <- sapply(unique(parts[, 1]), function(model) as.matrix(data[paste0(model, "@", horizons)]), simplify = FALSE)

seconds <- system.time(score <- Score(
  risks, Hist(duration, event) ~ 1, data[c("event", "duration")], times = as.numeric(horizons), cause = 1,
  cens.model = "km", null.model = FALSE, se.fit = TRUE
))

rows <- function(table, measure, column) {
  data.frame(model = table$model, horizon = table$times, measure, value = table[[column]], se = table$se,
             lower = table$lower, upper = table$upper)
}
write.csv(rbind(
  rows(score$Brier$score, "brier", "Brier"),
  rows(score$AUC$score, "auc", "AUC"),
  rows(score$Brier$contrasts, "brier_difference", "delta.Brier"),
  rows(score$AUC$contrasts, "auc_difference", "delta.AUC")
), commandArgs(TRUE)[2], row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]])
