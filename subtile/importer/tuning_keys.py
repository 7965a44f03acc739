"""The keys of a Tensile solution that tune its code or are derived, and so have no place in a spec.

A key that is neither read nor listed here is reported. Keys that say how K is shared are listed one by one.
"""

_PREFIXES = """
    _ Assert Assigned Buffer Check Cluster Debug DepthULds DirectTo Disable enable Extra GlobalLoad
    GlobalRead GlobalWrite GuaranteeNoPartial LDS Lds LocalRead LocalWrite Loop LS LV MacroTile MatrixInst
    Max Mbsk MI Min NonDTL NonTemporal NonVolatile TemporalHint lds
    Num Opt Pack Performance Prefetch reorder Schedule Solution Stagger
    Store SubGroup tailLoop TDM ThreadSeparate ThreadTile TransposeLDS Unroll Use64b Vector WaveSeparate
    WorkGroupMapping allowLRVW
"""
_NAMES = """
    AdaptiveGemmNTAB CompactLoopStore ESMRuntimeGate EnableESM2TrackValuVsrc EnableStinkyTofuESM2
    ForceUnrollSubIter Multicast MXLoadInst MXScaleFormat numSubTiles ReuseAcrossPersistent UseDualFMAC
    1LDSBuffer ActivationAlt ActivationFuncCall ActivationFused AdaptiveGemm AdaptiveGemmGSUA
    AggressivePerfMode AtomicAddC BaseName CodeObjectVersion ConvertAfterDS CUCount CUOccupancy
    DtlPlusLdsBuf EdgeType EnableF32XdlMathOp ExpandPointerSwap ExpertSchedulingMode ForceDisableShadowInit
    FractionalLoad GlobalSplitUAlgorithm GlobalSplitUAtomicAdd GlobalSplitUCoalesced
    GlobalSplitUSummationAssignmentRoundRobin GlobalSplitUWorkGroupMappingRoundRobin GroupLoadStore HalfPLR
    InitCIterWmma InnerUnroll InterleaveAlpha InternalSupportParams ISA Kernel KernelLanguage KernelNameMin
    LdcEqualsLdd LocalDotLayout LocalSplitUReuseLDS MACInstruction MagicDivAlg MathClocksUnrolledLoop
    MFMA_BF16_1K MfmaInitCVgprs NoLdsWriteCode NoReject NoTailLoop PersistentKernel
    PersistentKernelAlongBatch PersistentXCCMapping PreloadKernArgs ProblemType ReplacementKernel SFCWGM
    SourceSwap SpaceFillingAlgo SplitGlobalRead StreamKAtomic StreamKFixupTreeReduction StreamKWorkStealing
    StreamKXCCMapping SuppressNoLoadLoop SwapGlobalReadOrder SwInstructionPrefetch SynchronizerSizeCheck
    TailloopInNll ULSGRODoubleG2L UseCustomMainLoopSchedule UseDot2F32XEmulation UseDotInstruction
    UseF32XEmulation UseInstOffsetForGRO UsePLRPack UseSgprForGRO UseSubtileImpl Valid WavefrontSize
    WaveSplitK WorkAssignment WorkGroupReduction WorkQueueStealing WorkspaceCheck
"""

TUNING_KEY = rf"(?:{'|'.join(_PREFIXES.split())})\w*+|{'|'.join(_NAMES.split())}"
