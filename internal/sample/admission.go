package sample

import "github.com/vestibule/vestibule/options"

// ConfigureAdmission tells the admission plugins what they need to know about Workloads.
func ConfigureAdmission(*options.AdmissionOptions) {}
