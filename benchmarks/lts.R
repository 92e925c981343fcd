# Rscript lts.R FOLDER: saves each of robustbase's regression sets there, target first, and prints
# its name, ltsReg's h, the sum of the h least squared residuals of its raw fit, and its seconds.
suppressMessages(library(robustbase))
whole <- c(heart = "clength", phosphor = "plant", stackloss = "stack.loss", coleman = "Y", salinity = "Y",
           aircraft = "Y", delivery = "delTime", wood = "y", hbk = "Y", starsCYG = "log.light", telef = "Calls",
           toxicity = "toxicity", alcohol = "logSolubility", wagnerGrowth = "y", milk = "X4", airmay = "Y",
           steamUse = "Steam")
formulas <- c(sapply(whole, paste, "~ ."), education = "Y ~ X1 + X2 + X3", pulpfiber = "Y1 ~ X1 + X2 + X3 + X4",
              NOxEmissions = "LNOx ~ LNOxEm + sqrtWS", radarImage = "Band.1 ~ Band.2 + Band.3",
              pension = "Reserves ~ Income", CrohnD = "BMI ~ height + age + weight + sex + country + treat")
for (set in names(formulas)) {
  plain <- lm(as.formula(formulas[[set]]), get(data(list = set)), x = TRUE, y = TRUE)
  features <- plain$x[, -1, drop = FALSE]
  write.table(cbind(plain$y, features), file.path(commandArgs(TRUE), set), row.names = FALSE, col.names = FALSE)
  set.seed(1)
  times <- NULL
  for (turn in 1:5) {
    began <- Sys.time()
    trimmed <- ltsReg(features, plain$y, mcd = FALSE)
    times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
  }
  residuals <- plain$y - plain$x %*% trimmed$raw.coefficients
  cat(set, trimmed$quan, format(sum(head(sort(residuals^2), trimmed$quan)), digits = 15), median(times), "\n")
}
