package options

func (o *AdmissionOptions) registerGate() {}
