package configuration

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

const (
	sourceFiles  = "files"
	sourceAPI    = "api"
	sourceServer = "server"
)

var (
	loads = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "vestibule_configuration_loads_total",
		Help:           "Loads of the initializer configuration, by source (files, api) and result (success, failure).",
		StabilityLevel: metrics.ALPHA,
	}, []string{"source", "result"})
	lastLoadSuccessful = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "vestibule_configuration_last_load_successful",
		Help:           "1 if the source's initializer configuration was last read and found valid, and otherwise 0.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"source"})
	problemCount = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name:           "vestibule_configuration_problems",
		Help:           "Problems of the initializers and checks that have no status, by source (files, server) and reason (ResourceNotFound, FieldNotFound, FieldCannotWait, NeverWatched).",
		StabilityLevel: metrics.ALPHA,
	}, []string{"source", "reason"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(loads, lastLoadSuccessful, problemCount) })
)

func recordLoad(source string, err error) {
	result, successful := "success", 1.0
	if err != nil {
		result, successful = "failure", 0
	}
	loads.WithLabelValues(source, result).Inc()
	lastLoadSuccessful.WithLabelValues(source).Set(successful)
}
