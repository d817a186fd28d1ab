// Package v1 has the admission webhooks of Databases.
package v1

import (
	"context"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/examples/operator/internal/service"
)

// Catalog tells what the service can supply. It may take minutes.
type Catalog interface {
	Offer(ctx context.Context) (service.Offer, error)
}

// SetupDatabaseWebhookWithManager serves /mutate-example-com-v1-database and /validate-example-com-v1-database.
func SetupDatabaseWebhookWithManager(mgr ctrl.Manager, catalog Catalog) error {
	return ctrl.NewWebhookManagedBy(mgr, &examplev1.Database{}).WithDefaulter(defaulter{catalog}).WithValidator(validator{catalog}).Complete()
}

type defaulter struct{ catalog Catalog }

func (d defaulter) Default(ctx context.Context, db *examplev1.Database) error {
	if db.Spec.Version != "" {
		return nil
	}
	offer, err := d.catalog.Offer(ctx)
	db.Spec.Version = offer.NewestVersion
	return err
}

type validator struct{ catalog Catalog }

func (v validator) ValidateCreate(ctx context.Context, db *examplev1.Database) (admission.Warnings, error) {
	offer, err := v.catalog.Offer(ctx)
	if err == nil && db.Spec.SizeMiB > offer.MaxSizeMiB {
		err = fmt.Errorf("the service has no volume of %d MiB; ask for at most %d", db.Spec.SizeMiB, offer.MaxSizeMiB)
	}
	return nil, err
}

func (v validator) ValidateUpdate(ctx context.Context, old, db *examplev1.Database) (admission.Warnings, error) {
	if db.Spec.SizeMiB < old.Spec.SizeMiB {
		return nil, fmt.Errorf("a database cannot shrink from %d to %d MiB", old.Spec.SizeMiB, db.Spec.SizeMiB)
	}
	return v.ValidateCreate(ctx, db)
}

func (validator) ValidateDelete(context.Context, *examplev1.Database) (admission.Warnings, error) {
	return nil, nil
}
