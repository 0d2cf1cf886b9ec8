# Writes mmrm's fev_data, and its estimate of the effect at each visit. Usage: Rscript mmrm.R FOLDER
suppressMessages(library(mmrm))
setwd(commandArgs(TRUE)[1])
fit <- mmrm(FEV1 ~ (FEV1_BL + ARMCD) * AVISIT + us(AVISIT | USUBJID), fev_data)
terms <- names(coef(fit))
effects <- lapply(levels(fev_data$AVISIT), function(visit) {
  contrast <- terms == "ARMCDTRT" | terms == paste0("ARMCDTRT:AVISIT", visit)
  data.frame(df_1d(fit, as.numeric(contrast)))
})
write.csv(fev_data, "visits.csv", row.names = FALSE)
write.csv(do.call(rbind, effects), "effects.csv", row.names = FALSE)
