# A Markov model of steps between neighbouring stages, and of death from each. Usage: Rscript msm.R FOLDER STAGES
suppressMessages(library(msm))
setwd(commandArgs(TRUE)[1])
stages <- as.integer(commandArgs(TRUE)[2])
train <- read.csv("train.csv")
test <- read.csv("test.csv")
covariates <- grep("^x", names(train), value = TRUE)
deaths <- max(train$state) > stages
allowed <- 1 * (abs(outer(1:stages, 1:stages, "-")) == 1)
if (deaths) allowed <- rbind(cbind(allowed, 1), 0)

seconds <- system.time(fit <- msm(
  state ~ time, subject, data = train, qmatrix = 0.1 * allowed, covariates = reformulate(covariates),
  deathexact = if (deaths) stages + 1, control = list(fnscale = nrow(train), maxit = 2000)
))
chances <- t(vapply(seq_len(nrow(test)), function(row) {
  rates <- qmatrix.msm(fit, covariates = as.list(test[row, covariates]), ci = "none")
  reached <- MatrixExp(unclass(rates), test$ahead[row])[test$state[row], 1:stages]
  reached / sum(reached) # among the living, as those who were rated are
}, numeric(stages)))
write.csv(chances, "chances.csv", row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]], fit$opt$convergence)
