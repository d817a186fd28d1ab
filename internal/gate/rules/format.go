package rules

import (
	"encoding/json"
	"errors"

	"github.com/vestibule/vestibule/initialization"
)

// keepUnknown returns next with the fields of the stored state that this release does not know, which a later one on another replica wrote.
func keepUnknown[T initialization.State | Staged](stored string, parsed *T, next []byte) ([]byte, error) {
	known, err := json.Marshal(parsed)
	if err != nil || string(known) == stored {
		return next, err
	}
	var storedFields, knownFields, nextFields map[string]any
	if err := errors.Join(json.Unmarshal([]byte(stored), &storedFields), json.Unmarshal(known, &knownFields), json.Unmarshal(next, &nextFields)); err != nil {
		return nil, err
	}
	copyUnknown(storedFields, knownFields, nextFields)
	return json.Marshal(nextFields)
}

// copyUnknown puts in next what stored has and known lacks. The items of a list, such as steps, are paired by name.
func copyUnknown(stored, known, next any) {
	switch stored := stored.(type) {
	case map[string]any:
		knownFields, _ := known.(map[string]any)
		nextFields, _ := next.(map[string]any)
		for key, value := range stored {
			_, isKnown := knownFields[key]
			if _, isSet := nextFields[key]; !isKnown && !isSet && nextFields != nil {
				nextFields[key] = value
			} else if isKnown {
				copyUnknown(value, knownFields[key], nextFields[key])
			}
		}
	case []any:
		for _, item := range stored {
			copyUnknown(item, namesake(item, known), namesake(item, next))
		}
	}
}

func namesake(item, list any) any {
	fields, _ := item.(map[string]any)
	name, named := fields["name"].(string)
	items, _ := list.([]any)
	for _, other := range items {
		if otherFields, _ := other.(map[string]any); named && otherFields["name"] == name {
			return other
		}
	}
	return nil
}
