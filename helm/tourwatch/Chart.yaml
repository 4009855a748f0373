apiVersion: v2
name: tourwatch
description: Background subtraction for PTZ cameras on a guard tour, and for fixed cameras, as a gRPC service
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
