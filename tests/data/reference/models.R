# Writes models.json from the simulated models.csv. Run it in this directory.
suppressMessages({library(survival); library(lme4); library(survey); library(emmeans); library(MASS)})
d <- read.csv("models.csv", stringsAsFactors = TRUE)
design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
extract_terms <- function(fit, estimates = coef(fit), terms = seq_along(estimates)) {
  list(estimate = I(unname(estimates[terms])), std_error = I(unname(sqrt(diag(as.matrix(vcov(fit))))[terms])))
}
extract_mixed <- function(formula) {
  fit <- lmer(formula, d, control = lmerControl(optimizer = "bobyqa"))
  c(extract_terms(fit, fixef(fit)), list(components = sort(as.data.frame(VarCorr(fit))$vcov)))
}
extract_means <- function(fit) {
  means <- emmeans(fit, "group")
  list(estimate = summary(means)$emmean, std_error = summary(means)$SE,
       p_adjusted = summary(pairs(means))$p.value, f = joint_tests(fit)$F.ratio)
}
cox <- coxph(Surv(months, died) ~ x + group + strata(sex), d)
curves <- survfit(Surv(months, died) ~ group, d, conf.type = "log-log")
weighted_curves <- survfit(Surv(months, died) ~ group, d, weights = w, cluster = clinic, robust = TRUE)
ordinal <- polr(factor(grade) ~ x + group, d, Hess = TRUE, control = list(reltol = 1e-14))
negative_binomial <- glm.nb(visits ~ x + group, d)
values <- list(
  cox = c(extract_terms(cox), list(chi_square = unname(cox.zph(cox)$table[, "chisq"]))),
  ordinal = c(extract_terms(ordinal), list(thresholds = unname(ordinal$zeta))),
  negative_binomial = c(extract_terms(negative_binomial), list(theta = negative_binomial$theta)),
  slope = extract_mixed(y ~ x + group + (1 + x | clinic)),
  uncorrelated = extract_mixed(y ~ x + (x || clinic)),
  nested = extract_mixed(y ~ x + (1 | clinic / ward)),
  nested_slope = extract_mixed(y ~ x + (1 + x | clinic) + (1 | clinic:ward)),
  crossed = extract_mixed(y ~ x + (1 | clinic) + (1 | rater)),
  survey_linear = extract_terms(svyglm(y ~ x + group, design)),
  survey_subgroup = extract_terms(svyglm(ill ~ x, subset(design, z > 0.5), family = quasibinomial)),
  survey_poisson = extract_terms(svyglm(visits ~ x, design, family = quasipoisson)),
  survey_cox = extract_terms(svycoxph(Surv(months, died) ~ x + group, design)),
  survey_ordinal = extract_terms(svyolr(factor(grade) ~ x + z, design), terms = 1:2),
  survey_means = extract_terms(svyby(~y, ~group, design, svymean, covmat = TRUE)),
  survey_shares = extract_terms(svymean(~group, design)),
  linear_means = extract_means(lm(y ~ group * sex + group * x, d)),
  logistic_means = extract_means(glm(ill ~ group + sex + x, binomial, d)),
  curves = c(
    summary(curves, times = c(3, 10))[c("surv", "std.err", "lower", "upper", "n.risk")],
    list(medians = unname(summary(curves)$table[, c("median", "0.95LCL", "0.95UCL")]),
         chi_square = survdiff(Surv(months, died) ~ group, d)$chisq)
  ),
  weighted_curves = summary(weighted_curves, times = c(3, 10))[c("surv", "std.err")]
)
writeLines(jsonlite::toJSON(values, digits = I(7), auto_unbox = TRUE, pretty = TRUE), "models.json")
