# Writes trial.csv and trial_mmrm.csv: a simulated trial with drop-out and skipped visits, and mmrm's effects.
# Run in this folder: Rscript trial.R
suppressMessages(library(mmrm))
set.seed(1)
n <- 160
arm <- seq_len(n) %% 2
time <- 0:4 / 2
y <- rnorm(n, 20, 4) + outer(rnorm(n, 3 - arm, 2), time) + rnorm(5 * n, 0, 2)
leaves <- runif(5 * n) < plogis(-2.5 + 0.2 * (y - 22))
y[t(apply(leaves, 1, cumsum)) - leaves > 0 | (runif(5 * n) < 0.1 & col(y) > 1)] <- NA
y <- round(y, 1)

d <- data.frame(subject = factor(seq_len(n)), arm, baseline = y[, 1], visit = factor(rep(time[-1], each = n)), y = c(y[, -1]))
fit <- mmrm(y ~ 0 + visit + visit:baseline + visit:arm + us(visit | subject), d)
write.csv(setNames(data.frame(arm, y), c("arm", time)), "trial.csv", row.names = FALSE)
write.csv(cbind(time = time[-1], round(tail(coef(summary(fit)), 4)[, 1:2], 5)), "trial_mmrm.csv", row.names = FALSE)
